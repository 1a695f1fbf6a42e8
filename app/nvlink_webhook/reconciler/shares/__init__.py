"""Makes and removes the claims that small Pods share, and reseats a Pod that its share leaves waiting."""
