// The loop of an elementwise kernel. Included once per Highway target.
#if defined(FUSEPRIM_CPU_ELEMENTWISE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FUSEPRIM_CPU_ELEMENTWISE_INL
#undef FUSEPRIM_CPU_ELEMENTWISE_INL
#else
#define FUSEPRIM_CPU_ELEMENTWISE_INL
#endif

#include "cpu/kernels/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fuseprim::impl::cpu::HWY_NAMESPACE {

template <class T>
HWY_INLINE const T* element(const Stream& stream, size_t index) {
  return static_cast<const T*>(stream.data) + (index & stream.index_mask);
}

template <class T>
HWY_INLINE Vector<T> read(const Stream& stream, size_t index) {
  return hn::LoadU(Tag<T>{}, element<T>(stream, index));
}

// Neighbouring vectors.
template <class T, class V, class... Rest>
HWY_INLINE void write(const Sink& sink, size_t index, V first, Rest... rest) {
  const hn::DFromV<V> d;
  T* target = static_cast<T*>(sink.data) + index;
  if (sink.past_caches) {
    hn::Stream(first, d, target);
    (hn::Stream(rest, d, target += d.MaxLanes()), ...);
  } else {
    hn::StoreU(first, d, target);
    (hn::StoreU(rest, d, target += d.MaxLanes()), ...);
  }
}

HWY_INLINE void fetch_upcoming(const Sink& sink, size_t index) {
  if (!sink.fetches) return;
  for (const Upcoming& next : sink.upcoming) __builtin_prefetch(next.data + index * next.element_size);
}

constexpr size_t kVectorsInLine = kCacheLine / kLanes<uint8_t>;

// One step of a loop: neighbouring vectors, which share its branches and prefetches.
template <class T, size_t... kSide>
struct Sides {
  Vector<T> at[sizeof...(kSide)];

  static HWY_INLINE Sides read(const Stream& stream, size_t index) {
    if constexpr (kConvertsHalves<T>) {
      const uint16_t* const bits = static_cast<const uint16_t*>(stream.data) + index;
      if (stream.storage == Storage::bf16)
        return {{from_halves<Storage::bf16>(hn::LoadU(Halves{}, bits + kSide * kLanes<T>))...}};
      if (stream.storage == Storage::f16)
        return {{from_halves<Storage::f16>(hn::LoadU(Halves{}, bits + kSide * kLanes<T>))...}};
    }
    // A stream that repeats fills a cache line, so the vectors of one line share an address.
    return {
        {hn::LoadU(Tag<T>{}, element<T>(stream, index + kSide / kVectorsInLine * kVectorsInLine * kLanes<T>) +
                                 kSide % kVectorsInLine * kLanes<T>)...}};
  }

  HWY_INLINE void write_to(const Sink& sink, size_t index) const {
    if constexpr (kConvertsHalves<T> && sizeof...(kSide) > 1) {
      if (sink.storage == Storage::bf16) return write_halves<Storage::bf16>(sink, index);
      if (sink.storage == Storage::f16) return write_halves<Storage::f16>(sink, index);
    }
    write<T>(sink, index, at[kSide]...);
  }

  template <Storage kStorage>
  HWY_INLINE void write_halves(const Sink& sink, size_t index) const {
#pragma GCC unroll 4
    for (size_t side = 0; side < sizeof...(kSide); side += 2)
      write<uint16_t>(sink, index + side * kLanes<T>, to_halves<kStorage>(at[side], at[side + 1]));
  }
};

// Of up to `count` lanes.
template <class T>
HWY_INLINE Vector<T> read_part(const Stream& stream, size_t index, size_t count) {
  if constexpr (kConvertsHalves<T>) {
    if (stream.storage != Storage::plain) {
      const auto bits = load_first(Halves{}, static_cast<const uint16_t*>(stream.data) + index, count);
      return stream.storage == Storage::f16 ? from_halves<Storage::f16>(bits)
                                            : from_halves<Storage::bf16>(bits);
    }
  }
  return load_first(Tag<T>{}, element<T>(stream, index), count);
}

template <class T>
HWY_INLINE void write_part(const Sink& sink, size_t index, size_t count, Vector<T> x) {
  if constexpr (kConvertsHalves<T>) {
    if (sink.storage != Storage::plain) {
      return hn::StoreN(
          sink.storage == Storage::f16 ? to_halves<Storage::f16>(x) : to_halves<Storage::bf16>(x), Halves{},
          static_cast<uint16_t*>(sink.data) + index, count);
    }
  }
  hn::StoreN(x, Tag<T>{}, static_cast<T*>(sink.data) + index, count);
}

template <class T, class Function, size_t... kSide, class... Streams>
HWY_INLINE void apply_at(const Function& function, const Sink& out, size_t index,
                         std::index_sequence<kSide...> /*sides*/, const Streams&... in) {
  using Step = Sides<T, kSide...>;
  const auto results = [&](const auto&... steps) HWY_ATTR {
    const auto result = [&](size_t side) HWY_ATTR {
      if (side % kVectorsInLine == 0) fetch_upcoming(out, index + side * kLanes<T>);
      return function(steps.at[side]...);
    };
    return Step{{result(kSide)...}};
  };
  results(Step::read(in, index)...).write_to(out, index);
}

// Returns false after the last row.
template <class... Streams>
HWY_INLINE bool next_row(Sink& out, Streams&... in) {
  if (--out.rows == 0) return false;
  out.data = static_cast<char*>(out.data) + out.pitch;
  ((in.data = static_cast<const char*>(in.data) + in.pitch), ...);
  return true;
}

// `kSides` must be even for a sink that is not plain.
template <class T, size_t kSides, class Function, class... Streams>
HWY_INLINE void apply(const Function function, Sink out, size_t count, Streams... in) {
  constexpr size_t kStep = kSides * kLanes<T>;
  do {
    size_t index = 0;
    for (; index + kStep <= count; index += kStep)
      apply_at<T>(function, out, index, std::make_index_sequence<kSides>{}, in...);
    for (; index < count; index += kLanes<T>)
      write_part<T>(out, index, count - index, function(read_part<T>(in, index, count - index)...));
  } while (next_row(out, in...));
}

// A cheap function is not worth the branches on storage, least of all in short rows.
template <class T, class Function, size_t... kInput>
HWY_INLINE void apply_to(const Stream* in, const Sink& out, size_t count,
                         std::index_sequence<kInput...> /*inputs*/) {
  if constexpr (kConvertsHalves<T>) {
    if (out.storage != Storage::plain || ((in[kInput].storage != Storage::plain) || ...))
      return apply<T, 4>(Function{}, out, count, in[kInput]...);
  }
  Sink plain = out;
  plain.storage = Storage::plain;
  apply<T, kVectorsInLine>(
      Function{}, plain, count,
      Stream{in[kInput].data, in[kInput].index_mask, Storage::plain, in[kInput].pitch}...);
}

template <class T, int kInputs, class Function>
HWY_FLATTEN void run_elementwise(const Stream* in, const Sink& out, size_t count) {
  apply_to<T, Function>(in, out, count, std::make_index_sequence<kInputs>{});
}

}  // namespace fuseprim::impl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
