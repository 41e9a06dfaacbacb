subdir('basic')
subdir('scan')
subdir('conv')
