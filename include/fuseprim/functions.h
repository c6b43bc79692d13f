/* The tables of eltwise, binary and reduction algorithms. Include <fuseprim/fuseprim.h>, not this.
 *
 * The comment before a value is its row. The library, the bindings, the tests and the manual all read it.
 * Any row may have these:
 *
 *   complex         it takes complex values
 *   keeps integers  it gives integers for integers
 *   bitwise         it takes only integers
 *   cheap           it takes an instruction or two
 *   note            anything else that a reader should know
 */
#ifndef FUSEPRIM_FUNCTIONS_H
#define FUSEPRIM_FUNCTIONS_H

/* NOLINTBEGIN(modernize-*): this header is C99. */
#include <fuseprim/types.h>

/* Formulas are C expressions of the input x, of y = f(x), and of the parameters a and b (alpha and beta).
 * logistic(x) is 1 / (1 + exp(-x)), softplus(x) is log(1 + exp(x)), and sign(x) is -1, 0 or 1.
 *
 *   f, f'           the function and its derivative
 *   v               a term that they share
 *   f' from dst     the derivative from y alone, for fuseprim_from_dst
 *   a, b            the parameters that it takes, each with its usual value or "given". Others are ignored.
 *   needs           a rule for the parameters
 *   dst needs       a further rule for fuseprim_from_dst
 *   c               the term c of its error bound, if not 0
 *   steepest        a bound on |f'|, unless f is monotonic on either side of 0
 *   makes real      it gives a real value for a complex one
 *   integer no-op   it leaves integers as they are
 */
typedef FUSEPRIM_ENUM{
  /* f: x > 0 ? x : a * x; f': x > 0 ? 1 : a; a: 0; cheap; note: with a = 0, max(x, 0)
   * f' from dst: y > 0 ? 1 : a; dst needs: a >= 0 */
  fuseprim_eltwise_relu = 1,
  /* f: tanh(x); f': 1 - y * y; f' from dst: 1 - y * y */
  fuseprim_eltwise_tanh = 2,
  /* f: x > 0 ? x : a * expm1(x); f': x > 0 ? 1 : a * exp(x); a: 1; c: abs(a)
   * f' from dst: y > 0 ? 1 : y + a; dst needs: a >= 0 */
  fuseprim_eltwise_elu = 3,
  /* f: x * x; f': 2 * x; cheap */
  fuseprim_eltwise_square = 4,
  /* f: abs(x); f': sign(x); complex; makes real; keeps integers; cheap */
  fuseprim_eltwise_abs = 5,
  /* f: sqrt(x); f': 0.5 / y; f' from dst: 0.5 / y */
  fuseprim_eltwise_sqrt = 6,
  /* f: a * x + b; f': a; a: 1; b: 0; c: abs(b); cheap */
  fuseprim_eltwise_linear = 7,
  /* f: softplus(a * x) / a; f': logistic(a * x); a: 1; needs: a != 0; c: 1 / abs(a) */
  fuseprim_eltwise_soft_relu = 8,
  /* f: min(max(v, 0), 1); f': 0 < v && v < 1 ? a : 0; v: a * x + b; a: 1 / 6; b: 0.5; c: 1 */
  fuseprim_eltwise_hardsigmoid = 9,
  /* f: logistic(x); f': y * (1 - y); f' from dst: y * (1 - y) */
  fuseprim_eltwise_logistic = 10,
  /* f: exp(x); f': y; f' from dst: y */
  fuseprim_eltwise_exp = 11,
  /* f: x / 2 * (1 + v); v: tanh(sqrt(2 / pi) * (x + 0.044715 * x * x * x)); c: abs(x); steepest: 1.2
   * f': (1 + v) / 2 + x / 2 * (1 - v * v) * sqrt(2 / pi) * (1 + 3 * 0.044715 * x * x) */
  fuseprim_eltwise_gelu_tanh = 12,
  /* f: x * v; f': v * (1 + a * x * (1 - v)); v: logistic(a * x); a: 1; c: abs(x); steepest: 1.2 */
  fuseprim_eltwise_swish = 13,
  /* f: log(x); f': 1 / x */
  fuseprim_eltwise_log = 14,
  /* f: min(max(x, a), b); f': a < x && x <= b; a: -inf; b: inf; needs: a <= b; cheap */
  fuseprim_eltwise_clip = 15,
  /* f: min(max(x, a), b); f': a < x && x < b; a: -inf; b: inf; needs: a <= b; cheap
   * f' from dst: a < y && y < b */
  fuseprim_eltwise_clip_v2 = 16,
  /* f: a * pow(x, b); f': b == 0 ? 0 : a * b * pow(x, b - 1); a: 1; b: given; note: C's special cases hold */
  fuseprim_eltwise_pow = 17,
  /* f: x * v; f': v + x * exp(-x * x / 2) / sqrt(2 * pi); v: (1 + erf(x / sqrt(2))) / 2
   * c: abs(x); steepest: 1.2 */
  fuseprim_eltwise_gelu_erf = 18,
  /* f: rint(x); f': 0; integer no-op; note: ties go to even */
  fuseprim_eltwise_round = 19,
  /* f: x * v; f': v + x * (1 - v * v) * logistic(x); v: tanh(softplus(x)); c: abs(x); steepest: 1.2 */
  fuseprim_eltwise_mish = 20,
  /* f: x * min(max(v, 0), 1); f': v <= 0 ? 0 : v >= 1 ? 1 : v + a * x; v: a * x + b; a: 1 / 6; b: 0.5
   * c: abs(x); steepest: 2 + abs(b) */
  fuseprim_eltwise_hardswish = 21,
  /* f: -x; f': -1; complex; keeps integers; cheap */
  fuseprim_eltwise_neg = 22,
  /* f: 1 / x; f': -y * y */
  fuseprim_eltwise_reciprocal = 23,
  /* f: 1 / sqrt(x); f': -0.5 * y / x */
  fuseprim_eltwise_rsqrt = 24,
  /* f: erf(x); f': 2 / sqrt(pi) * exp(-x * x) */
  fuseprim_eltwise_erf = 25,
  /* f: sin(x); f': cos(x); steepest: 1 */
  fuseprim_eltwise_sin = 26,
  /* f: cos(x); f': -sin(x); steepest: 1 */
  fuseprim_eltwise_cos = 27,
  /* f: floor(x); f': 0; integer no-op */
  fuseprim_eltwise_floor = 28,
  /* f: ceil(x); f': 0; integer no-op */
  fuseprim_eltwise_ceil = 29,
  /* f: sign(x); f': 0; keeps integers */
  fuseprim_eltwise_sign = 30,
  /* f: x; f': 1; complex; integer no-op; note: of a complex x, the conjugate */
  fuseprim_eltwise_conj = 31,
  /* f: abs(x) * abs(x); f': 2 * x; complex; makes real */
  fuseprim_eltwise_abs2 = 32,
  /* f: log1p(x); f': 1 / (1 + x); note: log(1 + x), also for a tiny x */
  fuseprim_eltwise_log1p = 33,
  /* f: expm1(x); f': exp(x); f' from dst: y + 1; note: exp(x) - 1, also for a tiny x */
  fuseprim_eltwise_expm1 = 34,
  /* f: atan(x); f': 1 / (1 + x * x) */
  fuseprim_eltwise_atan = 35,
  /* f: tan(x); f': 1 + y * y; f' from dst: 1 + y * y; steepest: inf */
  fuseprim_eltwise_tan = 36,
  /* f: x == 0; f': 0; keeps integers; cheap; note: 0 for NaN */
  fuseprim_eltwise_logical_not = 37,
  /* f: -1 - x; f': -1; bitwise; keeps integers; cheap
   * note: 255 - x in u8 and 1 - x in bool. It takes only integers, and so has no gradient. */
  fuseprim_eltwise_bitwise_not = 38,
} fuseprim_eltwise_alg_t;

/* Of the operands x and y.
 *
 *   compares  it gives 1 or 0
 */
typedef FUSEPRIM_ENUM{
  /* complex; keeps integers; cheap */
  fuseprim_binary_add = 1,
  /* complex; keeps integers; cheap */
  fuseprim_binary_sub = 2,
  /* complex; keeps integers; cheap */
  fuseprim_binary_mul = 3,
  /* complex */
  fuseprim_binary_div = 4,
  /* keeps integers; cheap */
  fuseprim_binary_min = 5,
  /* keeps integers; cheap */
  fuseprim_binary_max = 6,
  /* note: C's special cases hold */
  fuseprim_binary_pow = 7,
  /* cheap; note: x > 0 ? x : x * y */
  fuseprim_binary_prelu = 8,
  /* compares; keeps integers; cheap */
  fuseprim_binary_eq = 9,
  /* compares; keeps integers; cheap */
  fuseprim_binary_ne = 10,
  /* compares; keeps integers; cheap */
  fuseprim_binary_lt = 11,
  /* compares; keeps integers; cheap */
  fuseprim_binary_le = 12,
  /* compares; keeps integers; cheap */
  fuseprim_binary_gt = 13,
  /* compares; keeps integers; cheap */
  fuseprim_binary_ge = 14,
  /* compares; keeps integers; cheap; note: anything but 0 is true */
  fuseprim_binary_logical_and = 15,
  /* compares; keeps integers; cheap */
  fuseprim_binary_logical_or = 16,
  /* compares; keeps integers; cheap */
  fuseprim_binary_logical_xor = 17,
  /* bitwise; keeps integers; cheap */
  fuseprim_binary_bitwise_and = 18,
  /* bitwise; keeps integers; cheap */
  fuseprim_binary_bitwise_or = 19,
  /* bitwise; keeps integers; cheap */
  fuseprim_binary_bitwise_xor = 20,
  /* bitwise; keeps integers; cheap; note: it wraps in the narrowest type that holds all of the tensors */
  fuseprim_binary_shift_left = 21,
  /* bitwise; keeps integers; cheap; note: it keeps the sign */
  fuseprim_binary_shift_right = 22,
  /* keeps integers; note: Python's x // y. An integer divisor of 0 gives 0. */
  fuseprim_binary_floor_div = 23,
  /* keeps integers; note: Python's x % y, with the sign of y. An integer divisor of 0 gives 0. */
  fuseprim_binary_remainder = 24,
} fuseprim_binary_alg_t;

/* Of any number of values.
 *
 *   of none      the result for no values. Without it there must be some.
 *   gives index  it gives the position of a value
 */
typedef FUSEPRIM_ENUM{
  /* of none: 0; complex; keeps integers */
  fuseprim_reduction_sum = 1,
  /* of none: nan; complex */
  fuseprim_reduction_mean = 2,
  /* of none: 1; keeps integers */
  fuseprim_reduction_product = 3,
  /* keeps integers */
  fuseprim_reduction_min = 4,
  /* keeps integers */
  fuseprim_reduction_max = 5,
  /* of none: 0; keeps integers */
  fuseprim_reduction_l1 = 6,
  /* of none: 0 */
  fuseprim_reduction_l2 = 7,
  /* gives index; keeps integers; note: the first NaN, or else the first of equal values, wins */
  fuseprim_reduction_argmin = 8,
  /* gives index; keeps integers; note: the first NaN, or else the first of equal values, wins */
  fuseprim_reduction_argmax = 9,
  /* of none: 0; keeps integers; note: the largest magnitude */
  fuseprim_reduction_abs_max = 10,
} fuseprim_reduction_alg_t;
/* NOLINTEND(modernize-*) */

#endif
