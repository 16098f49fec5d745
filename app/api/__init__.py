"""HTTP. A route reads its parameters, calls a service, and returns its result."""
