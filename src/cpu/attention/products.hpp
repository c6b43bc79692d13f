#pragma once

#include "cpu/amx/amx.hpp"
#include "cpu/attention/scorer.hpp"

// The products of the tiled mainloop, and the layouts that they take. A block has a line for each key and a
// column for each query row, so that a softmax needs no sums across lanes.
//
// Operands are in the domain's type, or else in bf16. That is multiplied in pairs along the summed axis,
// which is padded with zeros to AMX's tiles.
namespace fuseprim::impl::cpu::attention {

// Whether the processor multiplies bf16, the query has that type, and it holds keys and values exactly.
bool may_multiply_bf16(const Attention& problem, Domain domain);

// A block of keys or values, or a panel's queries or diff_dst, ready for its products.
struct Prepared {
  Matrix lines;
  const char* transposed = nullptr;
  const char* paired = nullptr;  // each two lines as one of pairs
  int64_t first_key = 0;
  std::optional<bool> has_specials;
};

// Whether an operand's lines are only multiplied along the depth, or also weighted and summed.
enum class Use : uint8_t { dotted, summed };

class KeySource {
 public:
  KeySource(const Attention& problem, const View& view, TileShape largest, DataType type, Use use,
            Buffers& buffers);
  Prepared read(Slots slots, const Pair& pair, KeyRange keys, char* own) const;

 private:
  Matrix lines_of(Slots slots, const Pair& pair, KeyRange keys, char* own) const;

  DataType type_;
  int64_t depth_;
  int64_t pitch_;
  KeyReader reader_;
  bool may_stay_;
  bool transposes_;
  Mover mover_ = mover(2);
  Buffer<char> copy_;
  Buffer<char> transposed_;
};

class PanelSource {
 public:
  // It has room for so many panels.
  PanelSource(const Attention& problem, const View& view, int64_t depth, DataType type, Use use,
              int64_t panels, Buffers& buffers);
  Prepared read(Slots slots, const Panel& panel, int64_t number, char* own) const;

 private:
  DataType type_;
  int64_t depth_;
  int64_t pitch_;
  Use use_;
  PanelReader reader_;
  Buffer<char> lines_;
  Buffer<char> transposed_;
  Buffer<char> paired_;
};

template <class T>
class Products {
 public:
  Products(const Attention& problem, DataType type, Buffers& buffers);

  DataType type() const { return type_; }
  std::string description() const;
  // A thread needs this while it multiplies.
  AmxScope scope() const { return AmxScope(amx_); }

  // result = keys rows^T
  void multiply(const Prepared& keys, const Tile& tile, const Prepared& rows, const Block<T>& result) const;
  // sums += keys^T factors, with room for kGroup lines more
  void gather(Prepared& keys, const Tile& tile, const Scorer<T>::Factors& factors, int64_t rows,
              const Block<T>& sums, char* own) const;
  // sums += factors rows, with room for a word of keys more
  void scatter(const Scorer<T>::Factors& factors, const Tile& tile, Prepared& rows, T* sums, int64_t pitch,
               char* own) const;

 private:
  bool must_guard(const Tile& tile, Prepared& operand) const;

  DataType type_;
  const Amx* amx_;
  Multiply multiply_;
  Bf16Kernels bf16_ = bf16_kernels();
  Buffer<uint16_t> rounded_;
  Buffer<char> finite_;
};

}  // namespace fuseprim::impl::cpu::attention
