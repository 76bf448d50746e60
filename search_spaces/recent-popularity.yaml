recent: {low: 1, high: 8}
