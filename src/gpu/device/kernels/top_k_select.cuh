// A team holds the keys of a segment in registers. It bisects for a bar that few more than k of them pass,
// sorts those in shared memory, and keeps the first k. Equal values only lengthen the search, which then goes
// on among positions.
#include "kernels/top_k/merging.cuh"
#include "ptx/redux.cuh"
#include "ptx/warp.cuh"

constexpr int kTeam = kConfig.team;
constexpr int kItems = kConfig.items;
constexpr int kShortList = kEntriesBetweenGaps;
constexpr int kRoom = SharedEntries::room_for(kConfig.capacity);

struct Team {
  static constexpr int kWarps = kTeam / kWarp;

  int member = static_cast<int>(threadIdx.x % kTeam);
  int turn = 0;

  static void synchronize() { kWarps == 1 ? __syncwarp() : __syncthreads(); }

  // Each warp's number, in the lane of that warp, and 0 in the others.
  u32 share(u32 of_warp) {
    // With two turns, no warp overwrites what another has yet to read.
    __shared__ u32 shared[2][kWarps];
    turn ^= 1;
    const u32 lane = threadIdx.x % kWarp;
    if (lane == 0) shared[turn][threadIdx.x / kWarp] = of_warp;
    __syncthreads();
    return lane < kWarps ? shared[turn][lane] : 0;
  }
  int sum(int own) { return static_cast<int>(kWarps == 1 ? warp_sum(own) : warp_sum(share(warp_sum(own)))); }
  u32 max(u32 own) { return kWarps == 1 ? warp_max(own) : warp_max(share(warp_max(own))); }
  u64 max(u64 own) {
    const u32 high = max(static_cast<u32>(own >> 32));
    return u64{high} << 32 | max(own >> 32 == high ? static_cast<u32>(own) : 0);
  }
};

// A thread's items are kTeam apart in the segment. A set of them has a bit for each.
using Items = u32;

inline Items items_before(int place, int member) {
  return static_cast<Items>((u64{1} << (place - member + kTeam - 1) / u32{kTeam}) - 1);
}

struct Keys {
  Key of[kItems];

  // Those past the segment's size are 0.
  static Keys load(const Line& line, Index first, int size, int member) {
    decltype(line.raw(0)) values[kItems];
    const bool is_whole = size == kTeam * kItems;
    if (is_whole) {
#pragma unroll
      for (int item = 0; item < kItems; ++item) values[item] = line.raw(first + member, item * kTeam);
    } else {
#pragma unroll
      for (int item = 0; item < kItems; ++item)
        values[item] = line.raw(first + smaller(item * kTeam + member, size - 1));
    }
    Keys keys;
#pragma unroll
    for (int item = 0; item < kItems; ++item) keys.of[item] = Line::key_from(values[item]);
    if (is_whole) return keys;
#pragma unroll
    for (int item = 0; item < kItems; ++item)
      keys.of[item] = item * kTeam + member < size ? keys.of[item] : 0;
    return keys;
  }

  Key best() const {
    Key found = 0;
#pragma unroll
    for (const Key key : of) found = larger(found, key);
    return found;
  }

  Items above(Key bar) const {
    Items found = 0;
#pragma unroll
    for (int item = 0; item < kItems; ++item) found |= of[item] > bar ? 1U << item : 0;
    return found;
  }
};

// This thread's share of the best k of the segment, and of as many more as make `enough`.
inline Items choose(const Keys& keys, int size, int k, int enough, Team& team) {
  const Key best = keys.best();
  // Each thread has a key that reaches the least of the threads' best.
  Key low = k <= kTeam ? ~team.max(~best) : 0;
  // At least k keys reach `low`, and fewer exceed `high`.
  for (Key high = team.max(best); low < high;) {
    const Key probe = low + (high - low) / 2;
    const Items above = keys.above(probe);
    const int count = team.sum(__popc(above));
    if (count >= k && count <= enough) return above;
    low = count < k ? low : probe + 1;
    high = count < k ? probe : high;
  }
  // Of the keys that equal the k-th, those before some place make up the number.
  const Items above = keys.above(low);
  const Items reaching = low == 0 ? ~Items{0} : keys.above(low - 1);
  for (int least = 0, most = size, place = size;; place = (least + most) / 2) {
    const Items chosen = above | (reaching & items_before(place, team.member));
    const int count = team.sum(__popc(chosen));
    if (count >= k && count <= enough) return chosen;
    (count < k ? least : most) = place;
  }
}

// Each entry counts its betters in a short list, and then lists merge in pairs. The last list must be filled
// up with empty entries. Gives the array that is sorted.
inline SharedEntries sort(SharedEntries from, SharedEntries to, int count, int member) {
#pragma unroll 1
  for (int at = member; at < count; at += kTeam) {
    const int begin = at & -kShortList;
    const Entry* list = &from[begin];
    const Entry own = list[at - begin];
    int rank = begin;
#pragma unroll
    for (int other = 0; other < kShortList; ++other) rank += list[other].precedes(own) ? 1 : 0;
    to[rank] = own;
  }
  Team::synchronize();
  if (count <= kShortList) return to;
  int stretch = 1;
  while (stretch * kTeam < count) stretch *= 2;
  static_assert(kConfig.capacity <= 2 * kShortList * kTeam, "a thread's stretch must lie within one merger");
  for (int length = kShortList; length < count; length *= 2) {
    const SharedEntries sorted = to;
    to = from;
    from = sorted;
    const int at = member * stretch;
    const int begin = at & -(2 * length);
    if (at < count)
      merge_stretch(from, to, begin, smaller(begin + length, count), smaller(begin + 2 * length, count), at,
                    stretch);
    Team::synchronize();
  }
  return to;
}

FP_KERNEL(parameters) {
  constexpr int kTeams = kThreads / kTeam;
  static_assert(kSharedBytes == kTeams * 2 * kRoom * sizeof(Entry));
  const int in_block = kTeams == 1 ? 0 : from_first_lane(static_cast<int>(threadIdx.x / kTeam));
  Entry* const room = reinterpret_cast<Entry*>(dynamic_shared_memory<kSharedBytes>()) + in_block * 2 * kRoom;
  Index segment = static_cast<Index>(blockIdx.x) * kTeams + in_block;
  if (segment >= parameters.segments) return;
  const Line line{parameters, take_remainder(segment, parameters.lines)};
  const Index first = segment * (kTeam * kItems);
  const int size = valid_in_run(parameters.given_length - first, kTeam * kItems);
  const int k = valid_in_run(parameters.list_length, size);
  Team team;
  __shared__ int counts[kTeams];
  if (team.member == 0) counts[in_block] = 0;

  follow_previous_kernel(parameters.loop);
  // The sort's second array is free until then.
  int* const places = reinterpret_cast<int*>(room + kRoom);
  const int enough = static_cast<int>(parameters.enough);
  int count = size;
  if (size > enough) {
    Items chosen = choose(Keys::load(line, first, size, team.member), size, k, enough, team);
    if constexpr (kTeams > 1) __syncwarp();
    for (int slot = chosen == 0 ? 0 : atomicAdd(&counts[in_block], __popc(chosen)); chosen != 0;
         chosen &= chosen - 1)
      places[slot++] = (__ffs(chosen) - 1) * kTeam + team.member;
    Team::synchronize();
    count = counts[in_block];
  }
  const SharedEntries entries{room};
#pragma unroll(kConfig.capacity > 4 * kTeam ? 4 : 1)
  for (int at = team.member; at < ((count + kShortList - 1) & -kShortList); at += kTeam)
    entries[at] = at < count ? line.entry(first + (size > enough ? places[at] : at)) : Entry{};
  Team::synchronize();
  const SharedEntries sorted = sort(entries, {room + kRoom}, count, team.member);
#pragma unroll 1
  for (int rank = team.member; rank < k; rank += kTeam)
    line.keep(segment * parameters.list_length + rank, sorted[rank]);
}
