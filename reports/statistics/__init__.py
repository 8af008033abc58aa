"""Statistics over the results table: leaderboards, intervals, ablations, sweeps and claims."""
