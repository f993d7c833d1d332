# In a default Docker executor this runs in the `landlock` tier.
verify:
  image: rust:1
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    GIT_DEPTH: 0
  script:
    - (cd / && cargo install --locked --git "$SANDBOX_REPOSITORY" sandbox-gate)
    - cargo fetch --locked
    - sandbox verify --from "$CI_MERGE_REQUEST_DIFF_BASE_SHA" --junit report.xml
  artifacts:
    when: always
    reports:
      junit: report.xml
