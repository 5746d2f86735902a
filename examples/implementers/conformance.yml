name: conformance
on: [push, pull_request]
permissions:
  contents: read
jobs:
  conform:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.15"
      - run: pip install "dbscan-spec @ $DBSCAN_SPEC"
        env:
          DBSCAN_SPEC: ${{ vars.DBSCAN_SPEC }}
      # Install or build your own code here.
      - run: dbscan-spec conform my_dbscan.py:dbscan --junit conformance.xml --save failures
      - uses: actions/upload-artifact@v6
        if: failure()
        with:
          name: conformance
          path: |
            conformance.xml
            failures
