# Production's manifest. Its stack is installed with --promote-from and staging's bucket.
stacks:
  staging: {bucket: staging-bucket, account: "111122223333", region: us-east-1}
environments:
  shop-prod:
    promote: staging/shop-staging
    soak: 30m
