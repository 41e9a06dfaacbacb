subdir('basic')
subdir('scan')
subdir('conv')
subdir('grouped')
