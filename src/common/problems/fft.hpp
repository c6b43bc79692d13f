#pragma once

#include "common/plan.hpp"
#include "common/problem.hpp"

namespace fuseprim::impl {

struct FftProblem {
  static constexpr std::array kKinds{fuseprim_fft};

  fuseprim_fft_alg_t alg;
  Dims dims;  // with the full length of each transform
  // At least one. A real transform halves the last. Only complex_to_real's last may have the length 1.
  std::vector<int> axes;
  View src;                    // over src_dims(), of any type; real for real_to_complex
  std::optional<View> window;  // likewise, and real
  Map epilogue;

  bool reads_reals() const { return alg == fuseprim_fft_real_to_complex; }
  bool gives_reals() const { return alg == fuseprim_fft_complex_to_real; }
  bool is_inverse() const { return alg == fuseprim_fft_inverse || gives_reals(); }
  int64_t length() const { return dims[axes.back()]; }
  Dims spectrum_dims() const;
  Dims src_dims() const { return gives_reals() ? spectrum_dims() : dims; }
  // What the transform itself takes and gives.
  DataType input_type() const { return type_of(epilogue.domain, !reads_reals()); }
  DataType result_type() const { return type_of(epilogue.domain, !gives_reals()); }

  bool reads_src_as_is() const { return !window && src.type == input_type(); }
  bool stores_result_as_is() const { return epilogue.is_bare() && epilogue.dst().type == result_type(); }
  // Whether dst can hold results before the epilogue has run: its type is theirs, and no step may read it.
  bool may_stage_in_dst() const;
  // The map that writes src times the window into `target`, over src_dims().
  Map loading(const View& target) const;
  // The same input, transformed along some of the axes into `target`, with no epilogue.
  FftProblem first_part(std::vector<int> first_axes, const View& target) const;
  // What is left to do after that.
  FftProblem rest_after(const FftProblem& first) const;
};

Summary summarize(const FftProblem& problem);

// One problem for each axis, to be run in order. Each has its axis last, after at least one batch dimension,
// and those are collapsed. A pass may write the lines that it reads.
std::vector<FftProblem> passes_of(const FftProblem& problem, ScratchpadLayout& scratchpad);

// Of a pass's tensor: neighbouring lines lie closer together than the elements of one.
inline bool has_interleaved_lines(const View& view) {
  return view.strides.from_end(1) != 0 && std::abs(view.strides.from_end(1)) < std::abs(view.strides.back());
}

}  // namespace fuseprim::impl
