"""One kind of attacker a file. Each lists its variants in `ATTACKERS`."""
