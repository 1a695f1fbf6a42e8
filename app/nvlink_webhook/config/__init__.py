"""The workload config: its documents, its flags, and which source decides. No I/O."""
