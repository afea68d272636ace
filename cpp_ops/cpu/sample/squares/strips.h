// Cuts a sampler's output into strips: four rows of points, which are planned as squares of four by four.
#pragma once

#include "cpp_ops/cpu/sample/tiling.h"
#include "cpp_ops/cpu/tuning.h"

namespace ortops::cpu {

inline constexpr int64_t kSquareSide = 4;

// The pixels that a square may read from one slice, under a filter of so many taps.
constexpr int64_t TableColumns(int taps) { return taps == 4 ? 16 : 8; }
constexpr int64_t TableRows(int taps) { return taps == 4 ? 10 : 8; }

// Whether the squares that it probes read few enough pixels.
bool SuitsSquares(const Sampler& sampler);

class Strips {
 public:
  explicit Strips(const SampleJob& job);

  int64_t Count() const { return count_; }
  int64_t Grain() const { return grain_; }  // of a task

  // Strips come in bands, and run down a band before they go across it.
  class Walk {
   public:
    Walk(const Strips& strips, int64_t index);

    Tile Strip() const;
    void Advance();

   private:
    const Strips& strips_;
    int64_t n_, z_, band_, across_, down_;
  };

 private:
  int64_t BandHeight(int64_t band) const { return std::min(band_, down_ - band * band_); }

  int64_t width_, height_, depth_, columns_;
  int64_t across_, down_, band_, count_, grain_;  // in strips
};

}  // namespace ortops::cpu
