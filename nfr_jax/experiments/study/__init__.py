"""The study and the audit: what each method costs, and what its templates leak."""
