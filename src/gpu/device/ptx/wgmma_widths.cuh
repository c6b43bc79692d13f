// The widths of wgmma between the multiples of 64. Few kernels take them, and only with f32
// accumulators: each definition takes time to parse.
#pragma once

#include "ptx/wgmma.cuh"

FP_WGMMA_INTO(f32, "+f", 16, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17)
FP_WGMMA_INTO(f32, "+f", 32, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25)
FP_WGMMA_INTO(f32, "+f", 48, 24, 25, 26, 27, 28, 29, 30, 31, 32, 33)
FP_WGMMA_INTO(f32, "+f", 80, 40, 41, 42, 43, 44, 45, 46, 47, 48, 49)
FP_WGMMA_INTO(f32, "+f", 96, 48, 49, 50, 51, 52, 53, 54, 55, 56, 57)
FP_WGMMA_INTO(f32, "+f", 112, 56, 57, 58, 59, 60, 61, 62, 63, 64, 65)
FP_WGMMA_INTO(f32, "+f", 144, 72, 73, 74, 75, 76, 77, 78, 79, 80, 81)
FP_WGMMA_INTO(f32, "+f", 160, 80, 81, 82, 83, 84, 85, 86, 87, 88, 89)
FP_WGMMA_INTO(f32, "+f", 176, 88, 89, 90, 91, 92, 93, 94, 95, 96, 97)
FP_WGMMA_INTO(f32, "+f", 208, 104, 105, 106, 107, 108, 109, 110, 111, 112, 113)
FP_WGMMA_INTO(f32, "+f", 224, 112, 113, 114, 115, 116, 117, 118, 119, 120, 121)
FP_WGMMA_INTO(f32, "+f", 240, 120, 121, 122, 123, 124, 125, 126, 127, 128, 129)
