//! Request heads, body framing and the route table
