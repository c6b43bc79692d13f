#pragma once

// What a kernel compiled for the host calls in the emulator.
struct EmulatedThread {
  struct Number {
    unsigned x;
  };
  Number thread;
  Number block;
  unsigned rank_in_cluster;
};

// What the emulated driver writes into a CUtensorMap. All is innermost first.
struct EmulatedTensorMap {
  const char* address;
  unsigned long long dims[5];
  unsigned long long stride_bytes[4];  // from the second dimension on
  unsigned box[5];
};

constexpr unsigned kLargestEmulatedCluster = 8;

extern "C" {
const EmulatedThread* emulator_thread();
void emulator_wait_for_block();
// For other barriers: a thread yields while it waits, and notes each arrival, or else it is a deadlock.
void emulator_yield();
void emulator_note_arrival();
void emulator_arrive_in_cluster();
void emulator_wait_in_cluster();
// Gives `bits` to, and takes those of, the thread whose number differs by `distance`'s bits.
unsigned long long emulator_exchange(unsigned long long bits, int distance);
}
