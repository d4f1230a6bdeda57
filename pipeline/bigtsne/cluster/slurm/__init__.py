"""SLURM: its commands, the job scripts, the keeper that requeues a job, and a fleet of worker jobs."""
