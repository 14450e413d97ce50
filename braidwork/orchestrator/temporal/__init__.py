"""A run on many machines. Temporal says who does what and when; all else goes through git.

Workers only add to the remote: each stint of work pushes parcels under a ref of its own. What they
come to is decided in one place, the ledger, which moves with the run's branch in one atomic push.
So a worker that was given up for lost can overwrite nothing, however late it wakes.

    all read    wire (what Temporal carries), parcels and ledger (what git carries)
    workflow    workflow, purse
    worker      service, sites, clerk, stints, duties
    user        link, mirror
"""
