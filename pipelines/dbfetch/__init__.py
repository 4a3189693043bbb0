"""dbfetch's ini file and models, and the jobs that they describe."""
