{
  global: cu*; acl*; berth_standin_*;
  local: *;
};
