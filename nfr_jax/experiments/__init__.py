"""Studies, sweeps, audits and simulations."""
