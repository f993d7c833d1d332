name: verify
on: pull_request
permissions:
  contents: read
jobs:
  verify:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      # Name a revision, so that a pull request cannot change the action that judges it.
      - uses: OWNER/sandbox@REVISION
        with:
          arguments: --junit report.xml
