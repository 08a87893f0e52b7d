-- For wrk: prints the totals as JSON. Times are in microseconds.

function done(summary, latency)
   local errors = summary.errors
   print(string.format(
      '{"requests":%d,"bad":%d,"micros":%d,"p50":%d,"p99":%d}',
      summary.requests, errors.status + errors.connect + errors.read + errors.write + errors.timeout,
      summary.duration, latency:percentile(50), latency:percentile(99)))
end
