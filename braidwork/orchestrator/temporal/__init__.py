"""The Temporal backend. Temporal decides who does what and when; all content goes through git.

Temporal workers only add to the remote: each activity pushes checkpoints under a ref of its own.
The run log alone decides what counts, and it moves with the run's branch in one atomic push. So a
worker that was given up for lost can overwrite nothing, however late it wakes.

    the user's machine   backend, client, connection, sync
    the workflow         workflow, budget
    a Temporal worker    worker, clones, log_activity, work_activity, activity_work, uploader
    shared               payloads (what Temporal carries), run_log, checkpoints (what git carries)

Some stored names are older than the words used here, and must stay. In field and ref names, a
`stint` is an activity, a `duty` its kind, `parcels` are checkpoints, the `ledger` is the run log, a
`page` is a position in it, `errands` are pending writes, and a `share` is a budget allocation.
"""
