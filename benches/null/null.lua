-- For wrk: asks for random rows, and checks every response.
-- Its arguments are the number of rows and the value of the Connection field.

require "totals"

local rows, tail
local good = 0

function init(args)
   math.randomseed(os.time() * 100 + seed)
   rows = tonumber(args[1])
   tail = " HTTP/1.1\r\nHost: " .. wrk.headers["Host"] .. "\r\nConnection: " .. args[2] .. "\r\n\r\n"
end

function request()
   return "GET /null?id=" .. math.random(rows) .. tail
end

function response(status, headers, body)
   local id, x, y = string.match(body or "", "QRY (%d+) (%d+) (%x+)")
   if status == 200 and id and id == x and #y == 40 then
      good = good + 1
      -- wrk has no SHA-1, so the benchmark checks these.
      if good % 500 == 1 then
         samples = samples .. string.format('["%s","%s"],', x, y)
      end
   else
      wrong = wrong + 1
   end
end
