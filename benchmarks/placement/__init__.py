"""`make bench-placement`: where gangs land with placement off and on, and what placement costs at scale."""
