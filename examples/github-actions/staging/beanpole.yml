# Staging's manifest. Its stack is installed with --share-with and production's account.
environments:
  shop-staging:
    follow: "*"
    checks: [smoke]
    share: true
