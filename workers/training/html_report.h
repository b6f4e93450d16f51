// report.html: one page that needs no network and runs no script.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "training/job_time.h"
#include "training/metrics_history.h"

namespace peertrain::trainer {

struct ReportSetting {
  std::string name;
  std::string value;
};

// What the page says beyond metrics.jsonl. The strings may hold any bytes.
struct Overview {
  std::string output;
  // As in summary.json; empty while the job goes on.
  std::string stopped_by;
  // Over all of its training.
  double words_per_second = 0;
  JobTime time;
  std::vector<ReportSetting> settings;
};

std::string ToHtml(const Overview& overview, std::span<const MetricsRow> history);

}  // namespace peertrain::trainer
