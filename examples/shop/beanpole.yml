environments:
  shop-staging:
    template: web
    follow: "*"
    platform: recommended
  shop-prod:
    template: web
    promote: shop-staging
    soak: 10m
    platform: recommended
    settings:
      aws:autoscaling:asg: {MinSize: 2}
retention:
  keep_last: 1
  keep_days: 7
  keep_per_environment: 1
