"""From ticks to steps: bars, outcomes and features."""
