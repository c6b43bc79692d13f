#include "common/names.hpp"

namespace fuseprim::impl {

void append(Text& out, ArgName arg) {
  using fuseprim::detail::argument_table;
  constexpr std::array kQualifiers{
      std::pair(FUSEPRIM_ARG_SCALES(0), " scales"), std::pair(FUSEPRIM_ARG_ZERO_POINT(0), " zero point"),
      std::pair(FUSEPRIM_ARG_SEED(0), " seed"), std::pair(FUSEPRIM_ARG_OFFSET(0), " offset")};
  int id = arg.id;
  for (const auto& [bit, word] : kQualifiers) id &= ~bit;
  const auto among = [id](int first, int count) { return id >= first && id < first + count; };
  const auto is_of_step = [&](int first, const char* chain, const char* part) {
    if (among(first, FUSEPRIM_MAX_POST_OPS))
      write(out, chain, id - first, arg.id < FUSEPRIM_ARG_SEED(0) ? part : "");
    return among(first, FUSEPRIM_MAX_POST_OPS);
  };
  if (argument_table.has(id)) {
    write(out, id == FUSEPRIM_ARG_OUTPUT_SCALES ? "output scales" : argument_table[id].name);
  } else if (among(FUSEPRIM_ARG_MULTIPLE_SRC(0), FUSEPRIM_MAX_CONCAT_SOURCES)) {
    write(out, "src ", id - FUSEPRIM_ARG_MULTIPLE_SRC(0));
  } else if (!is_of_step(FUSEPRIM_ARG_POST_OP(0), "post-op ", " operand") &&
             !is_of_step(FUSEPRIM_ARG_POST_OP_CONDITION(0), "post-op ", " condition") &&
             !is_of_step(FUSEPRIM_ARG_PRE_OP(0), "pre-op ", " operand") &&
             !is_of_step(FUSEPRIM_ARG_PRE_OP_CONDITION(0), "pre-op ", " condition")) {
    write(out, "argument id ", arg.id);
    return;
  }
  for (const auto& [bit, word] : kQualifiers) write(out, (arg.id & bit) != 0 ? word : "");
}

}  // namespace fuseprim::impl
