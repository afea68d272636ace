// The bookkeeping of packs, on a stand-in image whose pixels are their own numbers.
#include "cpp_ops/cpu/sample/apply/packs.h"

#include "tests/native/check.h"

namespace ortops::testing {
namespace {

constexpr int64_t kPixels = 400'000;
constexpr int64_t kRoom = 9'000;
constexpr int64_t kTilePoints = 100;
constexpr int64_t kTiles = kPixels / kTilePoints;

class Copy {
 public:
  explicit Copy(int64_t room)
      : pool_(Image(), {room, sizeof(int64_t)}, host_),
        pack_(*pool_.Acquire()),
        begin_(pack_.Pixels<int64_t>()),
        end_(begin_ + room) {}

  // Asks for the pixels around `middle`, and checks them if the pack takes the item.
  bool Ask(int64_t item, int64_t middle, int64_t reach, int64_t channel = 0) {
    const cpu::PixelRange needed{std::max<int64_t>(middle - reach, 0), std::min(middle + reach + 1, kPixels)};
    const auto fill = [&](cpu::PixelRange range) {
      const int64_t* pixels = pack_.Pixels<int64_t>();
      Check(pixels + range.begin >= begin_ && pixels + range.end <= end_, "packs outside its room");
      for (int64_t i = range.begin; i < range.end; ++i) pack_.Pixels<int64_t>()[i] = channel * kPixels + i;
      packed_ += range.Size();
      touched_ = std::max<int64_t>(touched_, pixels + range.end - begin_);
    };
    if (!pack_.Extend({{0, 0, 1, kTilePoints, 0}, 0, 1, item}, &channels_[channel], needed, fill)) return false;
    int64_t wrong = 0;
    for (int64_t i = needed.begin; i < needed.end; ++i) {
      if (pack_.Pixels<int64_t>()[i] != channel * kPixels + i) ++wrong;
    }
    Check(wrong == 0, "item " + std::to_string(item) + " finds " + std::to_string(wrong) + " wrong pixels");
    return true;
  }

  int64_t Packed() const { return packed_; }
  int64_t Touched() const { return touched_; }

 private:
  static SampleJob Image() {
    SampleJob job{};
    job.type = DataType::kInt64;
    job.batch = 1;
    job.in.pixels = job.in.batch_stride = kPixels;
    return job;
  }

  TestHost host_;
  cpu::PackPool pool_;
  cpu::Pack& pack_;
  const int64_t* begin_;
  const int64_t* end_;
  char channels_[2] = {};
  int64_t packed_ = 0, touched_ = 0;
};

ORTOPS_TEST(ASmallCopyFollowsAWarpInEitherDirection) {
  for (const bool backwards : {false, true}) {
    Copy copy(kRoom);
    for (int64_t item = 0; item < kTiles; ++item) {
      Check(copy.Ask(item, (backwards ? kTiles - 1 - item : item) * kTilePoints, 500), "an item was refused");
    }
    Check(copy.Packed() < kPixels * 5 / 4, "packed " + std::to_string(copy.Packed()));
  }
}

ORTOPS_TEST(ACopyWithRoomForAllStaysWarm) {
  Copy copy(kPixels);
  for (int64_t item = 0; item < kTiles; ++item) Check(copy.Ask(item, item * kTilePoints, 500), "an item was refused");
  Check(copy.Touched() < kPixels * 3 / 4, "touched " + std::to_string(copy.Touched()));
  Check(copy.Ask(kTiles, kPixels / 2, kPixels), "it no longer takes the whole image");
}

ORTOPS_TEST(JumpsPackInProportionToThePoints) {
  for (const int64_t room : {kRoom, kPixels}) {
    for (const int64_t threads : {1, 2}) {
      Copy copy(room);
      for (int64_t tile = 0; tile < kTiles; ++tile)
        copy.Ask(tile * threads, tile % 2 == 0 ? 5'000 : kPixels - 5'000, 1'000);
      Check(copy.Packed() <= kTiles * kTilePoints * 3 / 2 + room, "packed " + std::to_string(copy.Packed()));
    }
  }
}

ORTOPS_TEST(WhatOtherThreadsSampleIsNotPacked) {
  Copy copy(kPixels);
  for (int64_t item = 0; item < kTiles; ++item) {
    if (item / 50 % 4 == 0) copy.Ask(item, item * kTilePoints, 200);
  }
  Check(copy.Packed() < kPixels / 3, "packed " + std::to_string(copy.Packed()));
}

ORTOPS_TEST(AnyOrderOfItemsFindsItsPixels) {
  for (uint64_t seed = 0; seed < Scaled(20); ++seed) {
    Choices choices(seed);
    Copy copy(seed % 4 == 3 ? kPixels : kRoom);
    int64_t middle = 0;
    int64_t channel = 0;
    int64_t taken = 0;
    for (int64_t item = 0; item < kTiles; item += choices.Pick({1, 1, 1, 3})) {
      middle = choices.OneIn(30) ? static_cast<int64_t>(choices.Uniform(0, kPixels - 1))
                                 : std::clamp<int64_t>(middle + choices.Pick({-300, 100, 400}), 0, kPixels - 1);
      if (choices.OneIn(100)) channel = 1 - channel;
      if (copy.Ask(item, middle, choices.Pick({0, 50, 1'499, 6'000}), channel)) ++taken;
    }
    Check(taken > kTiles / 20, "took only " + std::to_string(taken) + " items");
  }
}

}  // namespace
}  // namespace ortops::testing
