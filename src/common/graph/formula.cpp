#include "common/graph/formula.hpp"

#include <unordered_map>

namespace fuseprim::impl::graph {
namespace {

Term renumbered(Term term, const std::vector<int>& numbers) {
  for (int* argument : {&term.x, &term.y, &term.z}) {
    if (*argument != Term::kNone) *argument = numbers[*argument];
  }
  return term;
}

}  // namespace

void Term::add_key(std::string& key) const {
  graph::add_key(key, kind, x, y, z, eltwise.alg, eltwise.alpha, eltwise.beta, eltwise.source, binary,
                 reduction, type, is_cast, subtracts, number, size, seeding.seed, seeding.offset,
                 seeding.at_runtime);
}

int Formula::add(const Term& term) {
  terms.push_back(term);
  return static_cast<int>(terms.size()) - 1;
}

void Formula::append(const Formula& other, const std::function<int(const Term&)>& replaced) {
  std::vector<int> numbers;
  for (const Term& term : other.terms) {
    const int earlier = replaced(term);
    numbers.push_back(earlier != Term::kNone ? earlier : add(renumbered(term, numbers)));
  }
}

bool Formula::negates(int index) const {
  const Term& term = terms[index];
  const auto is_negative = [&](int factor) {
    return terms[factor].kind == Term::Kind::constant && terms[factor].number < 0;
  };
  return term.is(fuseprim_eltwise_neg) ||
         (term.is(fuseprim_binary_mul) && (is_negative(term.x) || is_negative(term.y)));
}

std::vector<bool> Formula::needed_terms() const {
  std::vector<bool> is_needed(terms.size());
  for (auto index = std::ssize(terms) - 1; index >= 0; --index) {
    const Term& term = terms[index];
    if (term.is_effect()) is_needed[index] = true;
    for (const int argument : {term.x, term.y, term.z}) {
      if (is_needed[index] && argument != Term::kNone) is_needed[argument] = true;
    }
  }
  return is_needed;
}

void Formula::tidy(Tensors& tensors) {
  // A store rounds by itself.
  for (Term& term : terms) {
    while (term.kind == Term::Kind::store && terms[term.x].kind == Term::Kind::round &&
           terms[term.x].type == tensors.type(term.tensor)) {
      term.is_cast = term.is_cast || terms[term.x].is_cast;
      term.x = terms[term.x].x;
    }
  }
  const std::vector<bool> is_needed = needed_terms();
  Formula result{dims};
  std::unordered_map<std::string, int> known;
  std::vector<int> numbers(terms.size(), Term::kNone);
  for (size_t index = 0; index < terms.size(); ++index) {
    if (!is_needed[index]) continue;
    const Term term = renumbered(terms[index], numbers);
    std::string key;
    term.add_key(key);
    add_key(key, term.seed, term.offset);
    if (term.tensor != kNoTensor) {
      const Placement at = tensors.place(term.tensor);
      add_key(key, at.root, at.type, at.strides, at.offset);
    }
    const auto [entry, is_new] = known.try_emplace(std::move(key), static_cast<int>(result.terms.size()));
    if (is_new) result.add(term);
    numbers[index] = entry->second;
  }
  *this = std::move(result);
}

std::optional<Formula> Formula::along(std::span<const Viewing> route, Tensors& tensors) const {
  if (route.empty()) return *this;
  // Dropout counts elements in row-major order.
  const auto keeps_order = [](const Viewing& viewing) { return viewing.kind == Viewing::Kind::reshape; };
  if (count(Term::Kind::dropout) != 0 && !std::ranges::all_of(route, keeps_order)) return std::nullopt;
  Formula result{route.back().dims, terms};
  for (Term& term : result.terms) {
    if (term.tensor == kNoTensor) continue;
    term.tensor = tensors.follow(term.tensor, route);
    if (!tensors.try_place(term.tensor)) return std::nullopt;
  }
  return result;
}

}  // namespace fuseprim::impl::graph
