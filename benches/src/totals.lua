-- For wrk: prints the totals as JSON. Times are in microseconds.
-- A script that requires this may count responses in `wrong`, add JSON values to `samples`, and count
-- those that came during its ramp in `early`.

local threads = {}
wrong, early, samples = 0, 0, ""

function setup(thread)
   table.insert(threads, thread)
   thread:set("seed", #threads)
end

function done(summary, latency)
   local errors = summary.errors
   local bad = errors.status + errors.connect + errors.read + errors.write + errors.timeout
   local early, samples = 0, ""
   for _, thread in ipairs(threads) do
      bad, samples = bad + thread:get("wrong"), samples .. thread:get("samples")
      early = early + thread:get("early")
   end
   print(string.format(
      '{"requests":%d,"early":%d,"bad":%d,"bytes":%d,"micros":%d,"p50":%d,"p99":%d,"samples":[%s]}',
      summary.requests, early, bad, summary.bytes, summary.duration,
      latency:percentile(50), latency:percentile(99), samples:sub(1, -2)))
end
