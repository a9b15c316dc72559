# Copy into .gitlab-ci.yml. It fails a merge request that makes the job's peak grow, and names the lines.
#
# Make the baseline once on the same kind of GPU, and commit it:
#     gpumem record -- python train.py --steps=20
#     gpumem report --format=json -o gpumem-baseline.json
# To accept a growth, commit the gpumem-baseline.json from this job's artifacts.
#
# Set the CI/CD variable GPUMEM_PACKAGE to the URL or path of gpumem's wheel, or git+URL of its repository.
gpu-memory:
  image: python:3.12
  tags: [gpu] # a runner with an NVIDIA GPU
  variables:
    JOB: python train.py --steps=20
    CHECKS: --baseline=gpumem-baseline.json --max-growth=5% --fail-on=leak
  before_script:
    - pip install -r requirements.txt "${GPUMEM_PACKAGE:?set the CI/CD variable GPUMEM_PACKAGE}"
    - gpumem doctor
  script:
    - mkdir -p gpumem
    # A job that fails still gets its reports, and then fails the check.
    - gpumem record -o gpumem/trace.db -- sh -c "$JOB" || true
    - gpumem report gpumem/trace.db --format=html -o gpumem/report.html
    - gpumem report gpumem/trace.db --format=json -o gpumem/gpumem-baseline.json
    - gpumem report gpumem/trace.db $CHECKS --format=junit -o gpumem/junit.xml
  artifacts:
    when: always
    paths: [gpumem/]
    reports:
      junit: gpumem/junit.xml
