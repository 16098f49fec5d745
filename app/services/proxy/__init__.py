"""One request through the proxy. `exchange` tells the whole story, and calls on the other modules in turn."""
