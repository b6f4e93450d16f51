#include "watch/metrics_server.h"

#ifdef PEERTRAIN_HAS_PROMETHEUS
#include <prometheus/collectable.h>
#include <prometheus/exposer.h>
#include <prometheus/metric_family.h>
#endif

#include <exception>
#include <utility>

#include "base/status.h"
#include "coordinator/listen_address.h"
#include "watch/status_table.h"

namespace peertrain::server {

#ifdef PEERTRAIN_HAS_PROMETHEUS
namespace {

using Families = std::vector<prometheus::MetricFamily>;
using Labels = std::vector<prometheus::ClientMetric::Label>;

// By Prometheus's rules, the counters are those whose names end in _total.
template <typename Number>
void AddMetric(Families& families, const std::string& name, const char* help, Labels labels,
               Number value) {
  auto family = std::ranges::find(families, "peertrain_" + name, &prometheus::MetricFamily::name);
  if (family == families.end()) {
    const bool counts = name.ends_with("_total");
    family = families.insert(
        family, {"peertrain_" + name, help,
                 counts ? prometheus::MetricType::Counter : prometheus::MetricType::Gauge});
  }
  prometheus::ClientMetric& metric = family->metric.emplace_back();
  metric.label = std::move(labels);
  metric.counter.value = metric.gauge.value = static_cast<double>(value);
}

void AddWorkerMetrics(Families& all, const MemberStatus& status) {
  const Pulse& pulse = status.pulse;
  const Labels who = {{"rank", std::to_string(status.member.rank)}, {"host", status.member.host}};
  AddMetric(all, "worker_version", "Updates of its shard.", who, pulse.version);
  AddMetric(all, "worker_shard_bytes", "The parameter values that it owns.", who,
            pulse.shard_bytes);
  AddMetric(all, "worker_batches_total", "Batches that it has computed.", who,
            pulse.worker.batches);
  AddMetric(all, "worker_sent_bytes_total", "Gradients and values that it has sent.", who,
            pulse.worker.payload_bytes_sent);
  AddMetric(all, "worker_items_per_second", "Its speed of late; the trainer counts words.", who,
            SpeedOf(status, &Pulse::items_per_second));
  AddMetric(all, "worker_waiting_seconds", "How long its present wait has lasted.", who,
            pulse.waited_seconds);
  AddMetric(all, "worker_silent_seconds", "The age of its figures.", who, status.silent_seconds);
  for (const PhaseField& phase : kPhases) {
    Labels labels = who;
    labels.push_back({"phase", phase.name});
    AddMetric(all, "worker_seconds_total", "Where its time has gone.", labels,
              pulse.worker.seconds.*phase.seconds);
  }
}

class JobCollector final : public prometheus::Collectable {
 public:
  explicit JobCollector(std::function<Description()> describe) : describe_(std::move(describe)) {}

  Families Collect() const override {
    const Description job = describe_();
    const JobStats progress = ProgressOf(job);
    Families all;
    AddMetric(all, "running", "Whether the job has begun, and not ended.", {}, job.running ? 1 : 0);
    AddMetric(all, "workers", "Workers in the job.", {}, job.members.size());
    AddMetric(all, "memberships_total", "1, and one more for each loss or join.", {}, job.epoch);
    // These go back with the job, at a recovery.
    for (const auto& [fate, count] : {std::pair("used", progress.gradients_used),
                                      std::pair("dropped", progress.gradients_dropped),
                                      std::pair("nonfinite", progress.gradients_nonfinite)}) {
      AddMetric(all, "gradients", "The job's batches so far.", {{"fate", fate}}, count);
    }
    for (const MemberStatus& member : job.members) {
      if (job.epoch > 0) AddWorkerMetrics(all, member);
    }
    return all;
  }

 private:
  const std::function<Description()> describe_;
};

class PrometheusServer final : public MetricsServer {
 public:
  PrometheusServer(Endpoint address, std::function<Description()> describe)
      : address_(std::move(address)),
        collector_(std::make_shared<JobCollector>(std::move(describe))),
        exposer_(address_.ToString()) {
    exposer_.RegisterCollectable(collector_);
    address_.port = exposer_.GetListeningPorts().front();
  }

  std::string Announcement() const override {
    return absl::StrCat("metrics are at http://", address_.ToString(), "/metrics",
                        address_.loopback() ? "" : ", for anybody on that network");
  }

 private:
  Endpoint address_;
  const std::shared_ptr<JobCollector> collector_;
  prometheus::Exposer exposer_;
};

}  // namespace
#endif

absl::StatusOr<std::unique_ptr<MetricsServer>> ServeMetrics(
    const std::string& address, [[maybe_unused]] std::function<Description()> describe) {
  if (address.empty()) return std::unique_ptr<MetricsServer>();
  const absl::StatusOr<Endpoint> endpoint = CheckListenAddress(address);
  if (!endpoint.ok()) return BadInput("--metrics ", endpoint.status().message());
#ifdef PEERTRAIN_HAS_PROMETHEUS
  try {
    return std::unique_ptr<MetricsServer>(new PrometheusServer(*endpoint, std::move(describe)));
  } catch (const std::exception& error) {
    return BadInput("--metrics cannot listen on ", endpoint->ToString(), ": ",
                    endpoint->is_ipv6()
                        ? "this system's CivetWeb may lack IPv6, so give an IPv4 address"
                        : error.what());
  }
#else
  return BadInput(
      "--metrics needs prometheus-cpp, which this build lacks: install it, and rebuild");
#endif
}

}  // namespace peertrain::server
