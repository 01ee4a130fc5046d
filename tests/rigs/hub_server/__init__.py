"""A stand-in for the Hugging Face Hub: `python -m tests.rigs.hub_server PORT DIR`. Tests use `rigs.hub.Hub`.

The token "hf_write" may write, "hf_read" may read, and any other gets 401. The user is "tester".

Under DIR:
    datasets/NS/NAME/       the newest files of each repo, as a copy for assertions
    state/, blobs/, xorbs/  history and contents, which survive a restart
    buckets/NS/NAME/        plain files, served as a bucket
    jobs.json               jobs in wire format. Only "id" and "status" are needed. "_metrics" is a sample,
                            "silent", "keepalive" or an HTTP status
    hardware.json           replaces the built-in price list
"""
