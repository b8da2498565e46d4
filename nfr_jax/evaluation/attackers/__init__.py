"""One kind of attacker per file. Each file lists its variants in `ATTACKERS`."""
