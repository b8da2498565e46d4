"""The paper's enlargement network (section 4.4)."""
