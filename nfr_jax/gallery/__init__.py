"""A gallery of negative templates in SQLite, with enrolment, verification and identification."""
