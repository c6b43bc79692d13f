#pragma once

// What a kernel compiled for the host calls in the emulator.
struct EmulatedThread {
  struct Number {
    unsigned x, y = 0;
  };
  Number thread;
  Number block;
  unsigned rank_in_cluster;
};

struct EmulatedGrid {
  EmulatedThread::Number blocks;
  unsigned threads;
  unsigned cluster_blocks;
  unsigned shared_bytes;  // dynamic
};

// What it exports, as emulator_entry.
struct EmulatedKernel {
  void (*run)(void** arguments);
  unsigned cluster_blocks;  // above 1 if they are compiled in
};

constexpr unsigned kLargestEmulatedCluster = 8;

extern "C" {
const EmulatedThread* emulator_thread();
const EmulatedGrid* emulator_grid();
void emulator_wait_for_block();
// For other barriers: a thread yields while it waits, and notes each arrival, or else it is a deadlock.
void emulator_yield();
void emulator_note_arrival();
void emulator_arrive_in_cluster();
void emulator_wait_in_cluster();
// Gives `bits` to, and takes those of, the thread whose number differs by `distance`'s bits.
unsigned long long emulator_exchange(unsigned long long bits, int distance);
// A bit for each lane of the warp: whether it has passed true.
unsigned emulator_vote(bool holds);
// Copies a box, or with `tap` im2col's pixels, to shared memory. Gives the bytes.
int emulator_tma_load(char* to, const void* map, int rank, const int* at, const unsigned short* tap);
}
