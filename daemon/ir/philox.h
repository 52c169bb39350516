/*
 * Philox4x32-10, of Salmon and others, "Parallel random numbers: as easy as 1, 2, 3" (2011). Any
 * word of a stream can be computed by itself, so both backends give the same one, in any order.
 * This is compiled as C, and by NVRTC.
 */
#pragma once

#ifdef __CUDACC_RTC__
#define PHILOX_INLINE __device__ __forceinline__
#else
#define PHILOX_INLINE static inline
#endif

/* The low half of the block whose counter is `place`. Programs rely on these very bits. */
PHILOX_INLINE unsigned long long philox_word(unsigned long long key, unsigned long long place)
{
    unsigned key0 = (unsigned)key, key1 = (unsigned)(key >> 32);
    unsigned x0 = (unsigned)place, x1 = (unsigned)(place >> 32), x2 = 0, x3 = 0;

    for (int round = 0; round < 10; round++) {
        unsigned long long first = 0xd2511f53ULL * x0, second = 0xcd9e8d57ULL * x2;

        x0 = (unsigned)(second >> 32) ^ x1 ^ key0;
        x1 = (unsigned)second;
        x2 = (unsigned)(first >> 32) ^ x3 ^ key1;
        x3 = (unsigned)first;
        key0 += 0x9e3779b9;
        key1 += 0xbb67ae85;
    }
    return (unsigned long long)x1 << 32 | x0;
}
