"""The experiments of Parkinson, Ongie and Willett's poster: samples, training, table, figures."""
