package bench

import "time"

// Result is what a run measured. What does not apply to it, or could not be
// read, is zero or nil.
type Result struct {
	Config  Config        `json:"config"` // As it was run, without the password.
	Broker  string        `json:"broker"` // The product and version that it announced.
	Elapsed time.Duration `json:"elapsed_ns"`
	Blocked time.Duration `json:"blocked_ns,omitempty"` // Spent under connection.blocked.

	Published uint64 `json:"published"`
	Consumed  uint64 `json:"consumed"`
	// Rates are in messages per second, from the start to the last confirm and
	// to the last delivery. In a flow, ConsumeRate is the end-to-end throughput.
	PublishRate float64 `json:"publish_rate"`
	ConsumeRate float64 `json:"consume_rate"`

	FirstDelivery   time.Duration `json:"first_delivery_ns,omitempty"`
	ConfirmLatency  *Latency      `json:"confirm_latency,omitempty"`
	EndToEndLatency *Latency      `json:"end_to_end_latency,omitempty"`

	BrokerCost    *Cost `json:"broker_cost,omitempty"`
	GeneratorCost *Cost `json:"generator_cost,omitempty"`
}

func (r *run) result(m *monitor) *Result {
	result := &Result{
		Config: *r.config, Broker: r.broker, Blocked: m.blocked,
		Published: r.tally.published.Load(), Consumed: r.tally.consumed.Load(),
		BrokerCost: m.brokerMeter.total(), GeneratorCost: m.ownMeter.total(),
	}
	result.Config.URL = r.endpoint.Redacted
	var publishing, consuming time.Duration
	confirms, deliveries := newLatencies(), newLatencies()
	for _, p := range r.publishers {
		publishing = max(publishing, p.finished)
		if p.window != nil {
			confirms.add(p.window.latency)
		}
	}
	for _, c := range r.consumers {
		consuming = max(consuming, c.last)
		deliveries.add(c.latency)
		if c.received > 0 && (result.FirstDelivery == 0 || c.first < result.FirstDelivery) {
			result.FirstDelivery = c.first
		}
	}
	result.Elapsed = max(publishing, consuming)
	result.PublishRate, result.ConsumeRate = perSecond(result.Published, publishing), perSecond(result.Consumed, consuming)
	result.ConfirmLatency, result.EndToEndLatency = confirms.percentiles(), deliveries.percentiles()
	return result
}

func perSecond(count uint64, elapsed time.Duration) float64 {
	if elapsed <= 0 {
		return 0
	}
	return float64(count) / elapsed.Seconds()
}
