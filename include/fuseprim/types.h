/* The table of data types. Include <fuseprim/fuseprim.h>, not this. */
#ifndef FUSEPRIM_TYPES_H
#define FUSEPRIM_TYPES_H

/* NOLINTBEGIN(modernize-*): this header is C99. */
#include <stddef.h>
#include <stdint.h>

/* Enums are 32 bits wide. Their values never change, and new ones are appended. */
#ifdef __cplusplus
#define FUSEPRIM_ENUM enum : int32_t
#else
#define FUSEPRIM_ENUM enum
#endif

typedef int64_t fuseprim_dim_t;

/* The comment before a value is its row. The library, the bindings, the tests and the manual all read it.
 *
 *   kind                floating, signed_integer, unsigned_integer, boolean or complex
 *   bits                the width of an element
 *   exponent, mantissa  the bits of a floating-point value, or of each part of a complex one
 *   no infinity         the top exponent holds numbers too
 *   dtype               its name in NumPy, ml_dtypes and PyTorch, if they lay it out alike
 *   note                anything else that a reader should know
 */
typedef FUSEPRIM_ENUM{
  /* kind: floating; bits: 64; exponent: 11; mantissa: 52; dtype: float64 */
  fuseprim_f64 = 1,
  /* kind: floating; bits: 32; exponent: 8; mantissa: 23; dtype: float32 */
  fuseprim_f32 = 2,
  /* kind: floating; bits: 16; exponent: 8; mantissa: 7; dtype: bfloat16 */
  fuseprim_bf16 = 3,
  /* kind: floating; bits: 16; exponent: 5; mantissa: 10; dtype: float16 */
  fuseprim_f16 = 4,
  /* kind: floating; bits: 8; exponent: 4; mantissa: 3; no infinity; dtype: float8_e4m3fn
   * note: the largest value is 448 */
  fuseprim_f8_e4m3 = 5,
  /* kind: floating; bits: 8; exponent: 5; mantissa: 2; dtype: float8_e5m2 */
  fuseprim_f8_e5m2 = 6,
  /* kind: signed_integer; bits: 64; dtype: int64 */
  fuseprim_s64 = 7,
  /* kind: signed_integer; bits: 32; dtype: int32 */
  fuseprim_s32 = 8,
  /* kind: signed_integer; bits: 8; dtype: int8 */
  fuseprim_s8 = 9,
  /* kind: unsigned_integer; bits: 8; dtype: uint8 */
  fuseprim_u8 = 10,
  /* kind: boolean; bits: 8; dtype: bool; note: anything but 0 is true */
  fuseprim_bool = 11,
  /* kind: complex; bits: 64; exponent: 8; mantissa: 23; dtype: complex64; note: real, then imaginary */
  fuseprim_c64 = 12,
  /* kind: complex; bits: 128; exponent: 11; mantissa: 52; dtype: complex128; note: real, then imaginary */
  fuseprim_c128 = 13,
  /* kind: signed_integer; bits: 4; note: two to a byte, the one at the even offset in the low half */
  fuseprim_s4 = 14,
  /* kind: unsigned_integer; bits: 4; note: likewise */
  fuseprim_u4 = 15,
  /* kind: floating; bits: 4; exponent: 2; mantissa: 1; no infinity
   * note: likewise. The largest value is 6, and there is no NaN */
  fuseprim_f4_e2m1 = 16,
  /* kind: floating; bits: 8; exponent: 8; mantissa: 0; no infinity; dtype: float8_e8m0fnu
   * note: for scales. 2^-127 to 2^127 and NaN, with no sign and no zero */
  fuseprim_e8m0 = 17,
} fuseprim_data_type_t;
/* NOLINTEND(modernize-*) */

#endif
