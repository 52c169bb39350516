/*
 * Sorting rows of `item`, an unsigned type that the generated source names: short ones outright,
 * and the work before and after CUB's radix sort for long ones.
 */
#pragma once

#include "order.cuh"
#include "scalar.cuh"

INLINE const item *row_items(const rows_plan &p, u64 row)
{
    return (const item *)p.in + row * p.n_columns;
}

/* Make `column` the result at `position` of its row. */
INLINE void emit(const rows_plan &p, u64 row, u64 position, u64 column)
{
    if (p.values)
        ((item *)p.values)[row * p.k + position] = row_items(p, row)[column];
    if (p.indices)
        ((u64 *)p.indices)[row * p.k + position] = column;
}

/* A thread for each item counts those that come before it. */
extern "C" __global__ void sort_by_counting(const rows_plan p)
{
    u64 row = thread_in_grid() / p.n_columns;
    u32 column = u32(thread_in_grid() - row * p.n_columns), position = 0;

    if (row >= p.n_rows)
        return;

    const item *items = row_items(p, row);
    item own = rank_of(p.order, items[column]);
    for (u32 other = 0; other < u32(p.n_columns); other++) {
        item rank = rank_of(p.order, items[other]);
        position += rank < own || (rank == own && other < column);
    }
    if (position < p.k)
        emit(p, row, position, column);
}

extern "C" __global__ void sort_make_tags(const rows_plan p)
{
    u64 i = thread_in_grid(), row = i / p.n_columns;

    if (row < p.n_rows)
        ((u64 *)p.tags)[i] = row << p.column_bits | (i - row * p.n_columns);
}

/* A thread for each result, once the tags are in order. */
extern "C" __global__ void sort_follow_tags(const rows_plan p)
{
    u64 row = thread_in_grid() / p.k, position = thread_in_grid() - row * p.k;

    if (row >= p.n_rows)
        return;

    u64 tag = ((const u64 *)p.tags)[row * p.n_columns + position];
    emit(p, row, position, tag - (row << p.column_bits));
}
