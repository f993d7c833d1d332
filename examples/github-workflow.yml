name: verify
on:
  pull_request:
    types: [opened, reopened, synchronize, labeled]
permissions:
  contents: read
jobs:
  verify:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          # The merge and the base under it, so that no login has to stay in the checkout.
          fetch-depth: 2
          persist-credentials: false
      # Name a revision, so that a pull request cannot change the action that judges it.
      - uses: OWNER/sandbox@REVISION
        with:
          arguments: --junit report.xml
