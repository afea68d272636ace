// Sees a batch of volumes as rows along x, whatever its layout, and shares them among tasks.
#pragma once

#include "cpp_ops/cpu/parallel.h"

namespace ortops::cpu {

// A planar batch has one volume per channel; a channels-last one has wide pixels instead.
inline int64_t CountVolumes(const ImagePair& job) { return job.channels_last ? job.batch : job.batch * job.channels; }

// The first element of a row.
inline int64_t RowStart(const Layout& layout, int64_t volume, int64_t z, int64_t y) {
  return ((volume * layout.size[2] + z) * layout.size[1] + y) * layout.size[0] * layout.pixel_stride;
}

// Calls body(volume, z, first y, end y) for parts of slices that make up all the rows of `layout`.
template <class Body>
void ParallelRows(Host& host, const ImagePair& job, const Layout& layout, const Body& body) {
  const int64_t count = CountVolumes(job) * layout.size[2] * layout.size[1];
  const int64_t row_elements = std::max(job.in.size[0], job.out.size[0]) * layout.pixel_stride;
  const int64_t grain = std::max(kTaskElements / row_elements, count / kMostRowTasks);
  ParallelRanges(host, count, grain, [&](int64_t begin, int64_t end) {
    const int64_t slice = begin / layout.size[1];
    int64_t volume = slice / layout.size[2];
    int64_t z = slice - volume * layout.size[2];
    for (int64_t y = begin - slice * layout.size[1]; begin < end; y = 0) {
      const int64_t rows = std::min(end - begin, layout.size[1] - y);
      body(volume, z, y, y + rows);
      begin += rows;
      if (++z == layout.size[2]) z = 0, ++volume;
    }
  });
}

}  // namespace ortops::cpu
