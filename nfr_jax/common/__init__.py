"""What every package may use: errors, limits, safe writes, downloads, threads and plug-ins."""
