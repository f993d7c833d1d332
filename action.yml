name: sandbox verify
description: Run the base's checks on a pull request, inside a fence
inputs:
  base:
    description: The revision whose sandbox.toml judges the checkout; by default, what the event's change starts from
    default: ""
  accept-label:
    description: Adding this label to a pull request says yes to what is held in it at that moment
    default: sandbox-accept
  arguments:
    description: More flags for `sandbox verify`
    default: ""
runs:
  using: composite
  steps:
    - name: Build sandbox
      shell: bash
      # Not in the checkout, whose own cargo and rustup settings are the pull request's.
      working-directory: ${{ github.action_path }}
      run: |
        cargo install --locked --path . --root "$RUNNER_TEMP/sandbox"
        echo "$RUNNER_TEMP/sandbox/bin" >>"$GITHUB_PATH"
    - name: Let it make user namespaces
      shell: bash
      run: |
        if [ "$(cat /proc/sys/kernel/apparmor_restrict_unprivileged_userns 2>/dev/null)" = 1 ]; then
          sed "s#/usr/lib/sandbox-gate/sandbox#$RUNNER_TEMP/sandbox/bin/sandbox#" "$GITHUB_ACTION_PATH/packaging/apparmor" |
            sudo apparmor_parser --replace
        fi
        sandbox check
    - name: Verify
      shell: bash
      env:
        GIVEN_BASE: ${{ inputs.base }}
        BASE: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha || github.event.before }}
        ACCEPT: ${{ github.event.action == 'labeled' && github.event.label.name == inputs.accept-label }}
        ARGUMENTS: ${{ inputs.arguments }}
      run: '"$GITHUB_ACTION_PATH/scripts/action"'
